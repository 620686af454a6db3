"""Race on `digits` in the walkthrough, and save its result as walkthrough.svg: python docs/make_picture.py"""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from optadvisor.tui.app import Walkthrough
from optadvisor.tui.draft import Draft
from optadvisor.tui.screens.result import ResultScreen

SIZE = (150, 44)
FONTS = '"DejaVu Sans Mono", Menlo, Consolas, monospace'


async def picture() -> str:
    app = Walkthrough(draft=Draft(budget="10x"))
    async with asyncio.timeout(600), app.run_test(size=SIZE) as pilot:
        while not isinstance(app.screen, ResultScreen):
            await pilot.press("enter")
            await pilot.pause(0.5)
        await pilot.pause(1)
        drawing = app.export_screenshot(simplify=True)
    # The stock picture loads its font from the web.
    drawing = re.sub(r"@font-face \{.*?\}", "", drawing, flags=re.DOTALL)
    return re.sub(r"<!--.*?-->", "", drawing).replace("Fira Code, monospace", FONTS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["OPTADVISOR_HOME"] = home
        Path(__file__).with_name("walkthrough.svg").write_text(asyncio.run(picture()), encoding="utf-8")

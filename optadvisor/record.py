"""The base of every value that is validated, stored or sent between processes."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # NaN in a curve is evidence, so storage keeps it. `strict_json` is for text that others parse.
    model_config = ConfigDict(
        frozen=True, extra="forbid", ser_json_inf_nan="constants", populate_by_name=True, defer_build=True
    )

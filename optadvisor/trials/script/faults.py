"""What to say of a script that ends before it has trained."""

from optadvisor.errors import InputError
from optadvisor.targets.faults import blame
from optadvisor.targets.recognition import REQUIRED, outline
from optadvisor.targets.shipping import code_path
from optadvisor.targets.source import Source


def failure(source: Source, error: BaseException | None, last_lines: str) -> InputError:
    if error is None:
        return InputError(
            f"{source.name} ended without taking an optimizer's step. {_remedy(source)}{last_lines}"
        )
    if isinstance(error, SystemExit):
        return InputError(
            f"{source.name} exited early, with sys.exit({error.code!r}). "
            f"A script's own arguments go after `--`.{last_lines}"
        )
    try:
        with blame(source.name):
            raise error if isinstance(error, Exception) else RuntimeError(repr(error))
    except InputError as blamed:
        return InputError(f"{str(blamed).replace('the model file', 'the script')}{last_lines}")


def _remedy(source: Source) -> str:
    if source.in_memory:
        return "If it has already trained to its end, give a new one."
    missing = outline(code_path(source.path)).missing
    if 0 < len(missing) < len(REQUIRED):
        return f"If it is meant as a model file, it does not define {REQUIRED[missing[0]]}."
    return (
        "A script must train with a `torch.optim.Optimizer`, in its own process, on these arguments and from "
        "the checkpoints that it finds. A model file must define make_model, train_dataloader and compute_loss."
    )

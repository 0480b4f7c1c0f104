"""``export``: cases in a file, for kernels in other languages."""

import json
import os
import secrets
from collections.abc import Collection
from pathlib import Path
from typing import Any

from shadowref.core import Call, Exp, ShadowrefError
from shadowref.testing import _format as form
from shadowref.testing._domain import (
    Domain,
    SpecLike,
    is_custom,
    optional_arguments,
    public_parameters,
)
from shadowref.testing._judging import Standard
from shadowref.testing._outcomes import NothingCompared, Report
from shadowref.testing._search import for_each
from shadowref.testing._specs import Case


def export(
    spec: SpecLike,
    path: str | os.PathLike[str],
    *,
    n: int = 200,
    seed: int = 0,
    **pins: Any,
) -> int:
    """Write cases, with their expected values and bounds, as JSON Lines.

    Parameters
    ----------
    spec : str or callable
    path : path-like
        It is replaced only once the new file is complete.
    n : int
        How many cases. A domain with fewer gives all that it has.
    seed : int
    **pins
        Pins and options, as for :func:`check`. Keyword-only arguments, such as
        ``pool``'s ``pshape``, keep their defaults unless they are pinned or listed in
        the option ``vary``.

    Returns
    -------
    int
        The number of cases written.
    """
    call, domain = Call("export"), Domain(spec, pins)
    count, seed = call.integer("n", n, least=1), call.integer("seed", seed)
    standard = Standard(**domain.take("accumulate"))
    options = domain.take("vary", "progress")
    vary, progress = options.get("vary", ()), options.get("progress")
    vary = [vary] if isinstance(vary, str) else vary
    if unknown := set(vary) - domain.spec.parameters.keys():
        raise TypeError(f"vary: {domain.spec.name} has no argument {min(unknown)}")
    public = public_parameters(domain.spec).values()
    domain.vary_only([*(p.name for p in public if p.kind is not p.KEYWORD_ONLY), *vary])
    lines: list[str] = []

    def add(case: Case) -> None:
        record = {
            "arguments": {
                name: form.encode(value) for name, value in case.arguments.items()
            },
            "not_default": _not_default(case, domain.given),
            **form.encode_bound(standard.bound(case.expression)),
        }
        lines.append(json.dumps(record, allow_nan=False, separators=(",", ":")))
        if progress:
            progress(Report(domain.spec.name, seed, len(lines)))

    for_each(domain.strategy().filter(_is_exportable), count, seed, add)
    if not lines:
        raise NothingCompared(
            f"no case of {domain.spec.name} was drawn: {domain.obstacle}"
        )
    header = {"format": form.FORMAT, "version": form.VERSION, "spec": domain.spec.name}
    header |= {"custom": is_custom(domain.spec), "cases": len(lines), "seed": seed}
    _write_whole(Path(path), [json.dumps(header), *lines])
    return len(lines)


def _is_exportable(case: Case) -> bool:
    """Leave out the sample of user-written ops that ``F`` draws: a file has no code."""
    op = case.arguments.get("op")
    return is_custom(case.spec) or op is None or repr(op).startswith("op.")


def _not_default(case: Case, pinned: Collection[str]) -> list[str]:
    """Name the optional arguments that an implementation cannot do without here."""

    def settings(node: Exp) -> str:
        return repr([(k, v) for k, v in vars(node).items() if not isinstance(v, Exp)])

    def matters(name: str) -> bool:
        others = {k: v for k, v in case.arguments.items() if k != name}
        try:
            return settings(case.spec.build(**others)) != settings(case.expression)
        except (ShadowrefError, TypeError):
            return True

    drawn = optional_arguments(case.spec).keys() & case.arguments.keys() - set(pinned)
    return sorted(filter(matters, drawn))


def _write_whole(path: Path, lines: list[str]) -> None:
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)

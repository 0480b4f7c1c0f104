"""One watched call. The function runs for real, whatever is found out about it."""

from collections.abc import Callable
from typing import Any

from shadowref.compiling import library
from shadowref.compiling.arguments import Arguments
from shadowref.compiling.arrays import Substitution, real_value
from shadowref.compiling.calling import Invocation, evaluated, in_turn, run
from shadowref.compiling.floats import Tape, Traced
from shadowref.compiling.recorder import Recorder
from shadowref.compiling.recording import Output, Recording
from shadowref.compiling.search import search
from shadowref.core import Exp, Tensor, trees
from shadowref.core.recording import recorder

_is_branch = trees.is_plain_container


class Watch:
    """Searches a function's state, calls it, and finds what stands in a replay's way.

    Stand-ins are used only in a second call, once a first has shown that the function
    neither stores nor reads what it is given.
    """

    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, is_second: bool
    ) -> None:
        self._arguments, self._box = arguments, [function]
        self.state = search(self._box, arguments.objects)
        known = [x for x in arguments.containers if id(x) in self.state.containers]
        if known:  # which are not converted, so all that they hold needs guards
            self.state = search(self._box, [*arguments.objects, *known])
        self.recorder = Recorder(arguments.tensors, Tape(arguments.floats), self.state)
        self._uses_stand_ins = is_second and not self.state.asks_types
        self._result: Any = None
        self._logs: list[tuple[list[Any], Any]] = []
        if self.state.doubt is not None:
            self.recorder.doubt(self.state.doubt)
        elif self.state.asks_types and self.state.arrays:
            self.recorder.doubt(
                "it calls type() or id(), and can reach an ndarray. Wrap that in "
                "sr.Tensor"
            )

    def call(self, given: tuple[Any, Any]) -> Any:
        """Call the function, and return what the compiled function is to return."""
        arguments, watching = self._arguments, self.recorder
        if watching.reason is not None:
            return run(self._box[0], given, arguments)
        floats = watching.tape.inputs if self._uses_stand_ins else arguments.floats
        convert = in_turn(arguments.tensors, floats)
        invocation = Invocation(given, convert, self.state.containers)
        extras = [tensor._extras for tensor in arguments.tensors]
        result = self._call_recording(invocation)
        watching.finish()
        if invocation.changes_a_container:
            watching.doubt("it changes a list or a dict that it is given")
        if extras != [tensor._extras for tensor in arguments.tensors]:
            watching.doubt("it sets an attribute of a tensor that it is given")
        self._result = self._outputs(result)
        return trees.replaced(real_value, result)

    def recording(self) -> Recording:
        """Return the recording of a second call that raised no doubt."""
        return Recording(
            self.recorder, self.state, self._arguments, self._result, self._logs
        )

    def _call_recording(self, invocation: Invocation) -> Any:
        slots = self.state.slots if self._uses_stand_ins else []
        substitution, token = Substitution(slots), recorder.set(self.recorder)
        try:
            substitution.make()
            if self.state.asks_types:
                for number in self.recorder.tape.inputs:
                    number._fixed()
            return evaluated(invocation.call(self._box[0]), self._is_fresh)
        finally:
            recorder.reset(token)
            substitution.undo()
            self._compare_state_after(invocation)

    def _compare_state_after(self, invocation: Invocation) -> None:
        if changes := self.state.guards.changes():
            self.recorder.doubt(f"it changes {changes[0][0]}")
        if (generator := self.state.used_generator()) is not None:
            self.recorder.doubt(f"it draws random numbers from {generator}")
        for log, length in self.state.logs.values():
            for entry in log[length:]:
                # A note, like those that it prints, may be skipped. Data may not.
                if not all(map(library.is_inert, trees.leaves(entry, _is_branch))):
                    self._logs.append((log, self._outputs(entry)))
        if invocation.clean_up(self._box, self._arguments.objects, self.state):
            self.recorder.doubt("it logs a list or a dict that it is given")
        for log, length in self.state.logs.values():
            log[length:] = trees.replaced(real_value, log[length:])

    def _is_fresh(self, e: Exp) -> bool:
        """Tell whether this is all of a tensor that the function has filled itself."""
        is_whole = isinstance(e, Tensor) and e._origin is None and not e._extras
        buffer = self.recorder.temporary(e) if is_whole else None  # type: ignore[arg-type]
        return buffer is not None and buffer.is_written and e._is_built_in

    def _outputs(self, tree: Any) -> Any:
        """Say how a replay makes what the function returned or logged."""
        known = self.state.containers  # which a replay must not hand out as copies
        return trees.mapped(
            self._output, tree, lambda x: _is_branch(x) and id(x) not in known
        )

    def _output(self, leaf: Any, _: trees.Path) -> Any:
        if type(leaf) is Traced:
            return Output(self.recorder.tape.place_of(leaf), is_tensor=False)
        if isinstance(leaf, Exp) and self._is_fresh(leaf):
            return Output(self.recorder.part(leaf)[0], is_tensor=True)  # type: ignore[arg-type]
        for place, tensor in enumerate(self._arguments.tensors):
            if leaf is tensor:
                return Output(place, is_tensor=True)
        if not library.is_inert(leaf):
            kind = leaf.__class__.__name__
            self.recorder.doubt(f"it returns or logs an object of the type {kind}")
        return leaf

"""The files of a pretrained model, from Hugging Face's hub or from a folder."""

import json
from pathlib import Path
from typing import Any, NamedTuple


class Checkpoint(NamedTuple):
    """A model's name on the hub, and perhaps a folder to read in its place."""

    model: str
    folder: Path | None = None

    def locate(self, name: str) -> Path:
        if self.folder is None:
            from huggingface_hub import hf_hub_download

            return Path(hf_hub_download(self.model, name))
        if not (self.folder / name).is_file():
            raise SystemExit(f"{self.folder} has no {name}")
        return self.folder / name

    def config(self, kind: dict[str, str], **implemented: Any) -> dict[str, Any]:
        """Read config.json. It must have ``kind``, and may leave out the others."""
        path = self.locate("config.json")
        try:
            config: dict[str, Any] = json.loads(path.read_bytes())
        except ValueError as error:
            raise SystemExit(f"{path} is not JSON: {error}") from None
        for key, value in (kind | implemented).items():
            if (found := (implemented | config).get(key)) != value:
                raise SystemExit(
                    f"{path} has {key}={found!r}, but this example implements only "
                    f"{value!r}"
                )
        return config

    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self.locate("tokenizer.json")))
        # From version 1.0 of tokenizers, only a compiled one encodes.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    def weights(self) -> Any:
        """Yield each name and array. One at a time is in memory."""
        from safetensors import safe_open

        path = self.locate("model.safetensors")
        with safe_open(path, "numpy") as file:
            names = file.keys()
        for name in names:
            with safe_open(path, "numpy") as file:  # an open file keeps its pages
                yield name, file.get_tensor(name)

"""What `adapt` and `trim` return."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_compress_bpe.adapting.model.companions import refuse_other_licence, with_processors_template
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.adapting.summary import summarize_model
from hf_compress_bpe.hub.card import SPARE_CARD_FILE, render_card
from hf_compress_bpe.hub.readme import place_card
from hf_compress_bpe.tokenizer.folder import CARD_FILE, Files, holds_model
from hf_compress_bpe.tokenizer.saving import explaining_write_errors, scratch_folder
from hf_compress_bpe.training.record import TrainingRecord
from hf_compress_bpe.training.result import TrainResult

if TYPE_CHECKING:
    from hf_compress_bpe.adapting.model.saver import Saver


class AdaptedModel(TrainResult):
    """A model with its new tokenizer. Saving and pushing take both, and a card.

    Attributes:
        model: The transformers model, in the base's type of number.
        id_map: The new id of each token of the base that is still there, by its old id.
    """

    _has_model = True

    def __init__(
        self,
        model: Any,
        tokens: AdaptedResult,
        record: TrainingRecord,
        saver: "Saver",
        companions: Mapping[str, bytes],
    ) -> None:
        super().__init__(tokens.tokenizer, tokens.config, record, extra_files=tokens._extra_files)
        self.model, self.id_map = model, tokens.id_map
        self._saver, self._companions = saver, companions

    def summary(self) -> str:
        return summarize_model(self.record)

    def _write(self, folder: Path, *, overwrite: bool) -> None:
        refuse_other_licence(self._companions, folder, overwrite=overwrite)
        super()._write(folder, overwrite=overwrite)

    @contextmanager
    def _staged(self, folder: Path) -> Iterator[Files]:
        with scratch_folder(folder) as scratch:
            with explaining_write_errors(folder):
                weights = self._saver.save(self.model, scratch)
            companions = with_processors_template(self._companions, self.config)
            yield {**self._files(), **companions, **weights, **self._card(folder)}

    def _card(self, folder: Path) -> dict[str, bytes]:
        name, path = folder.absolute().name, folder / CARD_FILE
        card = render_card(name, self.record["vocab_size"], self.record, with_model=True)
        readme = path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
        return place_card(
            card,
            readme,
            str(folder),
            spare_name=SPARE_CARD_FILE,
            replaces_model=holds_model(folder),
        )

"""`label`: a pretrained vision model, the teacher, learns from a few labelled pictures and labels the rest.

The model only embeds pictures. A linear classifier on those embeddings gives the labels.
"""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, cycle
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Images, Integers
from ..console import Console
from ..errors import ClausewrightError, naming, require
from ..files import FileFormat, OverwriteError, PathLike, check_replaceable, check_writable, checksum, overwriting
from ..parallel import batches, no_progress, thread_count
from ..preparation import Preparation
from .archives import File, Folder, normalise_name
from .label_file import (
    LabelRow,
    classes_of,
    locate,
    path_from,
    picture_files,
    read_rows,
    with_pictures,
    without_raw_frames,
    write_rows,
)
from .labels import ranks_in_class
from .loading import open_dataset, read_dataset
from .sources import LoadOptions, StoredDataset
from .splits import Dataset, Split

DEFAULT_TEACHER = "facebook/dinov2-small"

_SIDE = 168  # of the pictures that the teacher sees. docs/teacher.md compares sizes
_BATCH, _DECODED = 16, 256  # pictures
_FOLDS = 5
_STRENGTH = 30.0  # scikit-learn's C, for embeddings of unit length
_ROUNDS, _SUREST = 5, 0.9

Embedder = Callable[[Images], Floats]
"""Takes RGB images to a vector each."""


# Embedding


def load_teacher(name: str, device: str, threads: int | None) -> Embedder:
    """Loads a model of the `transformers` library, from the Hugging Face hub or a folder, and runs none of its code."""
    try:
        import torch
        import transformers
    except ImportError as error:
        raise ClausewrightError(
            f"a teacher needs {error.name}; install the extra `teacher`, as with pip install 'clausewright[teacher]'"
        ) from error
    require(device != "cuda" or torch.cuda.is_available(), "PyTorch finds no CUDA GPU; use --device cpu")
    found = torch.accelerator.current_accelerator(check_available=True)
    place = found if found and device != "cpu" else torch.device("cpu")
    torch.set_num_threads(thread_count(threads))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        # A model's configuration could otherwise name an attention kernel to download and run.
        safely = {"use_safetensors": True, "trust_remote_code": False, "attn_implementation": "eager"}
        model, loaded = transformers.AutoModel.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, **safely
        )
        settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name)
    except Exception as error:  # the hub, the formats and each architecture raise their own
        raise ClausewrightError(f"cannot load the teacher {name}: {' '.join(str(error).split())}") from error
    lacking = sorted(key for key in loaded["missing_keys"] if "pooler" not in key)
    require(not lacking, f"the teacher {name} lacks weights, such as {lacking[:1]}; give a whole model")
    model = getattr(model, "vision_model", model).eval().to(place)
    accepted = inspect.signature(model.forward).parameters
    require("pixel_values" in accepted, f"the teacher {name} takes no pictures; give a vision model")
    options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in accepted else {}
    patch = patch if isinstance(patch := getattr(model.config, "patch_size", 1), int) else 1
    side = patch * max(1, round(_SIDE / patch))
    mean, deviation = (torch.tensor(settings.get(key) or 0.5, device=place) for key in ("image_mean", "image_std"))

    def embed(images: Images) -> Floats:
        with torch.inference_mode(), naming(f"the teacher {name} cannot embed pictures"):
            pixels = ((torch.tensor(images, device=place) / 255 - mean) / deviation).permute(0, 3, 1, 2)
            pixels = torch.nn.functional.interpolate(pixels, (side, side), mode="bilinear")
            states = model(pixel_values=pixels, **options).last_hidden_state
            if states.ndim == 4:  # a convolutional network's maps
                return states.mean((2, 3)).cpu().numpy()
            return torch.cat([states[:, 0], states[:, 1:].mean(1)], 1).cpu().numpy()

    return embed


def _unit(rows: NDArray[Any]) -> Floats:
    rows = rows.astype(np.float32)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def _hashes(files: Sequence[File]) -> list[str]:
    """Of each file's bytes. An archive is read in its own order."""
    found = [""] * len(files)
    for index in sorted(range(len(files)), key=lambda index: files[index].position):
        with naming(files[index].path):
            found[index] = hashlib.sha256(files[index].read()).hexdigest()[:24]
    return found


class _CacheHeader(msgspec.Struct):
    teacher: str
    hashes: list[str]
    listed: dict[str, str]
    """The hash of each of the folder's pictures, by the path that it had when the CSV file was last written."""


_CACHE_FORMAT = FileFormat("embeddings", 1, _CacheHeader)
_PROBE = "probe"


class _Teacher:
    """Embeds each picture once, and loads the model only if there is a new one."""

    def __init__(self, name: PathLike, cache: Path, device: str, threads: int | None, console: Console) -> None:
        self._name, self._cache, self._running, self._console = str(name), cache, (device, threads), console
        weights = sorted(Path(name).glob("*.safetensors"))
        self._identity = f"{' '.join(map(checksum, weights)) or name} at {_SIDE}"
        self._known: dict[str, NDArray[np.float16]] = {}
        self.listed: dict[str, str] = {}
        self.embedded = 0
        self.preparation = Preparation("stretch")
        if cache.exists():
            with naming(f"delete {cache}"), _CACHE_FORMAT.read(cache) as (header, arrays):
                self.listed = header.listed
                if header.teacher == self._identity:
                    self._known = dict(zip(header.hashes, arrays["embeddings"], strict=True))

    @cached_property
    def _embed(self) -> Embedder:
        embed = load_teacher(self._name, *self._running)
        # The model behind a hub's name may change, and embeddings of two models cannot be mixed.
        probe = _unit(embed((np.arange(3 * _SIDE**2) % 251).astype(np.uint8).reshape(1, _SIDE, _SIDE, 3)))[0]
        before = self._known.get(_PROBE, probe)
        if before.shape != probe.shape or not np.allclose(before, probe, atol=2e-3):
            self._known = {}
        self._known[_PROBE] = probe.astype(np.float16)
        return embed

    def check(self) -> None:
        """Fails early if a model is sure to be needed, and cannot be loaded."""
        if not self._known:
            _ = self._embed

    def embeddings(self, files: Sequence[File], hashes: Sequence[str]) -> Floats:
        from .pictures import ImageDecoder

        keys = [f"{each} {self.preparation.pixel_range or ''}" for each in hashes]
        if not self._known.keys() >= set(keys):
            embed, decoder = self._embed, ImageDecoder((_SIDE, _SIDE), self.preparation)
            new = {key: file for key, file in zip(keys, files, strict=True) if key not in self._known}
            order = sorted(new, key=lambda key: new[key].position)
            with self._console.bar("Embedding", len(order)) as progress:
                for part in (order[batch] for batch in batches(len(order), _DECODED)):
                    [images] = decoder.read([new[key] for key in part], np.ones(len(part), np.int64), no_progress)
                    images = images.repeat(3 // images.shape[3], axis=3)
                    for batch in batches(len(part), _BATCH):
                        # Rounded as they are kept, so that a later run gives the same labels.
                        vectors = _unit(embed(images[batch])).astype(np.float16)
                        self._known.update(zip(part[batch], vectors, strict=True))
                        self.embedded += len(part[batch])
                        progress(len(part[batch]))
        return np.array([self._known[key] for key in keys], np.float32)

    def save(self) -> None:
        header = _CacheHeader(self._identity, list(self._known), self.listed)
        _CACHE_FORMAT.write(self._cache, header, {"embeddings": np.array(list(self._known.values()), np.float16)})


# Classifying


def _linear(embeddings: Floats, labels: Integers) -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=_STRENGTH, class_weight="balanced", max_iter=1000).fit(embeddings, labels)


def _probabilities(classifier: Any, embeddings: Floats, classes: int) -> Floats:
    """A class that it never saw has 0."""
    found = np.zeros((len(embeddings), classes), np.float32)
    if len(embeddings):
        found[:, classifier.classes_] = classifier.predict_proba(embeddings)
    return found


def _self_trained(embeddings: Floats, labels: Integers, unlabelled: Floats) -> Any:
    """Self-training: it learns again with its surest answers in each class, and takes more of them each round."""
    classifier = _linear(embeddings, labels)
    for number in range(1, 1 + _ROUNDS * bool(len(unlabelled))):
        chances = _probabilities(classifier, unlabelled, labels.max() + 1)
        guesses = chances.argmax(1)
        sure = ranks_in_class(guesses, -chances.max(1)) < np.bincount(guesses)[guesses] * _SUREST * number / _ROUNDS
        classifier = _linear(np.concatenate([embeddings, unlabelled[sure]]), np.concatenate([labels, guesses[sure]]))
    return classifier


def _cross_validated(embeddings: Floats, labels: Integers, groups: Integers, classes: int) -> Floats:
    """Each picture's probabilities, from a classifier that saw none of its group. NaN if that saw none of its class."""
    _, first, members = np.unique(groups, return_index=True, return_inverse=True)
    folds = (np.argsort(np.argsort(labels[first], kind="stable")) % _FOLDS)[members]
    chances = np.full((len(labels), classes), np.nan, np.float32)
    for fold in np.unique(folds):
        if len(np.unique(learned := labels[folds != fold])) > 1:
            held = (folds == fold) & np.isin(labels, learned)
            chances[held] = _probabilities(_linear(embeddings[folds != fold], learned), embeddings[held], classes)
    return chances


def _doubtful(chances: Floats, labels: Integers) -> Integers:
    """Confident learning: finds labels against which the classifier is as sure as it usually is of the other class."""
    judged = np.flatnonzero(~np.isnan(chances[:, 0]))
    chances, labels, classes = chances[judged], labels[judged], chances.shape[1]
    own, counts = chances[np.arange(len(labels)), labels], np.bincount(labels, minlength=classes)
    usual, guesses = np.bincount(labels, own, classes) / np.maximum(counts, 1), chances.argmax(1)
    return judged[(guesses != labels) & (chances.max(1) >= usual[guesses])]


# Labelling


@dataclass(frozen=True)
class Labelling:
    """What `label` wrote."""

    path: Path
    """The CSV file."""
    class_names: tuple[str, ...]
    rows: tuple[LabelRow, ...] = field(repr=False)
    """Its rows: the given labels that look wrong, then the teacher's with the least sure first, then the rest."""
    doubtful: tuple[LabelRow, ...]
    """The given labels that look wrong."""
    agreement: float | None
    """The share of the given training labels that the teacher finds in cross-validation, if that was possible."""
    embedded: int
    """How many pictures were embedded, because no earlier run had done so."""
    _predict: Callable[[list[File]], Integers] = field(repr=False)

    def predict(self, pictures: Iterable[PathLike]) -> list[str]:
        """Returns the teacher's class for each of these picture files. It learns nothing from them."""
        files = [File.on_disk(Path(picture), Path(picture).as_posix()) for picture in pictures]
        return [self.class_names[index] for index in self._predict(files)]

    def counts(self) -> dict[str, int]:
        """Returns how many given pictures it learned and did not, and how many others it and the user labelled."""
        others = [row for row in self.rows if not row.is_given]
        return {
            "learned": sum(row.split == "train" and bool(row.label) for row in self.rows),
            "held_out": sum(row.split in ("validation", "test") for row in self.rows),
            "model_labelled": sum(not row.is_corrected and bool(row.label) for row in others),
            "repeats": sum(not row.is_corrected and not row.label for row in others),
            "corrected": sum(row.is_corrected for row in self.rows),
        }

    def lines(self) -> list[str]:
        """Returns a report for people."""
        counts = self.counts()
        lines = [f"The teacher learned from {counts['learned']:,} pictures, and labelled {counts['model_labelled']:,}."]
        if self.agreement is not None:
            lines.append(f"In cross-validation it agrees with {self.agreement:.1%} of the given labels.")
        remarks = {
            "held_out": "Given pictures that were held out, and that it never saw",
            "repeats": "Pictures that repeat held-out ones, and are left out",
            "corrected": "Corrections of yours that were kept",
        }
        lines += [f"{remark}: {counts[name]:,}." for name, remark in remarks.items() if counts[name]]
        if self.doubtful:
            row = self.doubtful[0]
            lines.append(f"Given labels that look wrong: {len(self.doubtful):,}. For one, {row.path!r} {row.note}.")
        return [*lines, f"The labels are in {self.path}, with the least sure first. You may correct them there."]


def label(
    data: PathLike,
    folder: PathLike,
    output: PathLike,
    *,
    teacher: PathLike = DEFAULT_TEACHER,
    validation: bool = False,
    label_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    group_column: str | None = None,
    group_pattern: str | None = None,
    independent: bool = False,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    quiet: bool = False,
) -> Labelling:
    """Labels the pictures in `folder` with a teacher that learns from `data`, and writes them to the CSV file `output`.

    `teacher` is a model's name on the Hugging Face hub, or its folder. It never sees test or validation pictures. If
    `data` has no test split, one is held out by `seed`, and so is a validation split if `validation` is set.
    The keywords from `label_column` to `independent` are those of `load_dataset`. The corrections in an earlier
    `output` are kept, and the teacher learns from them. Give the file to `load_dataset` or `fit` as `labels`.
    """
    console, output, folder = Console(quiet), Path(output), Path(folder)
    options = LoadOptions(
        label_column=label_column,
        ignore_columns=ignore_columns or None,
        group_column=group_column,
        group_pattern=group_pattern,
        independent=independent or None,
        console=console,
    )
    cache = output.with_suffix(".embeddings.safetensors")
    _check_places(Path(data), folder, output)
    check_replaceable(cache)
    pictures, before = _pictures_in(folder, output), _state(output)
    model = _Teacher(teacher, cache, device, threads, console)
    with open_dataset(data, options) as stored:
        classes = classes_of(stored)
        earlier = _earlier_rows(output, classes)
        model.check()
        listing = _list_pictures(stored, pictures, output, options, validation, seed)
        rows, strays = _with_corrections(listing.rows, listing.hashes, earlier, model.listed)
        model.preparation = Preparation("stretch", pixel_range=listing.given.preparation.pixel_range)
        seen = listing.to_learn
        try:
            embeddings = model.embeddings([listing.files[i] for i in seen], [listing.hashes[i] for i in seen])
        finally:
            if model.embedded:
                model.save()
    groups = listing.given.related[seen[seen < len(listing.given)]]
    judged, classifier, doubtful, agreement = _judge([rows[index] for index in seen], embeddings, groups, classes)
    for index, row in zip(seen.tolist(), judged, strict=True):
        rows[index] = row
    listed = {row.path: model.listed[row.path] for row in strays if row.path in model.listed}
    listed |= {row.path: each for row, each in zip(rows, listing.hashes, strict=True) if not row.is_given}
    rows = _in_order([*rows, *strays], doubtful)
    require(_state(output) == before, f"{output} was edited while the teacher ran; run this again, which is quick")
    with overwriting():  # what the user wrote there is in the rows
        write_rows(output, rows)
    model.listed = listed
    model.save()

    def predict(files: list[File]) -> Integers:
        return _probabilities(classifier, model.embeddings(files, _hashes(files)), len(classes)).argmax(1)

    return Labelling(output, classes, tuple(rows), doubtful, agreement, model.embedded, predict)


def _check_places(data: Path, folder: Path, output: Path) -> None:
    require(folder.is_dir(), f"{folder} is no folder; give a folder of pictures to label")
    require(output.suffix.lower() == ".csv", f"{output} is no CSV file; give a name that ends in .csv")
    require(
        not (data.exists() and output.resolve().is_relative_to(data.resolve())),
        f"{output} is in the data, where it would be taken for the data's labels; choose another output",
    )
    check_writable(output)


def _pictures_in(folder: Path, output: Path) -> dict[str, File]:
    """The pictures at any depth, by their paths in the CSV file."""
    top = folder.resolve()
    with naming(f"cannot read {folder}"):
        found = without_raw_frames([file for file in Folder(top.name, location=top).walk() if file.is_image])
        require(found, "there are no pictures in this folder")
    return {path_from(output, top / file.path): replace(file, path=f"{folder}/{file.path}") for file in found}


def _state(path: Path) -> str | None:
    return checksum(path) if path.exists() else None


def _earlier_rows(output: Path, classes: Sequence[str]) -> list[LabelRow]:
    try:
        return read_rows(output, classes) if output.exists() else []
    except ClausewrightError as error:
        try:
            check_replaceable(output)
        except OverwriteError:
            raise ClausewrightError(f"{error}. Or give --overwrite, which discards that file") from error
        return []


class _Listing(NamedTuple):
    """The pictures of the data's training split, and then those of the folder that are not in the data."""

    rows: list[LabelRow]
    files: list[File]
    hashes: list[str]
    to_learn: Integers
    """Those that are not held out, and repeat none that is."""
    given: Split


def _list_pictures(
    stored: StoredDataset, pictures: dict[str, File], output: Path, options: LoadOptions, validation: bool, seed: int
) -> _Listing:
    files, classes = picture_files(stored, "train"), classes_of(stored)
    hashes = {role: _hashes(picture_files(stored, role)) for role in stored.splits}
    labelled = set(chain(*hashes.values()))
    new = {
        path: each for path, each in zip(pictures, _hashes([*pictures.values()]), strict=True) if each not in labelled
    }
    require(new, "every picture in the folder to label is in the data already; give a folder that has others")
    # They are read with the data, to find those that repeat held-out pictures. Any labels will do for that.
    places = [(locate(output, path), name) for path, name in zip(new, cycle(classes))]
    whole = read_dataset(with_pictures(stored, output, places), options)
    assert whole.train
    uses, given = _uses(whole, validation, seed), whole.train.without_model_labels()
    rows = [
        LabelRow(normalise_name(file.path).strip(), classes[index], "data", original_label=classes[index], split=use)
        for file, index, use in zip(files, given.labels.tolist(), uses[: len(files)].tolist(), strict=True)
    ]
    for path, use in zip(new, uses[len(files) :], strict=True):
        rows.append(LabelRow(path, "", note="" if use else "repeats a held-out picture"))
    files = files + [pictures[path] for path in new]
    return _Listing(rows, files, [*hashes["train"], *new.values()], np.flatnonzero(uses == "train"), given)


def _uses(whole: Dataset, validation: bool, seed: int) -> NDArray[np.str_]:
    """The split that each picture of the training split goes to, as `fit` divides it, or "" if it repeats another's."""
    assert whole.train
    numbered = replace(whole, train=whole.train.changed(sources=np.arange(len(whole.train))))
    divided = numbered.with_test(seed).with_validation() if validation else numbered.with_test(seed)
    uses = np.full(len(whole.train), "", "U10")
    for role in ("train", "validation", "test"):
        if (split := getattr(divided, role)) and (role == "train" or not getattr(whole, role)):
            uses[split.sources] = role
    return uses


def _with_corrections(
    rows: list[LabelRow], hashes: list[str], earlier: list[LabelRow], listed: dict[str, str]
) -> tuple[list[LabelRow], list[LabelRow]]:
    """Returns `rows` with the user's work in them, and the corrected rows of pictures that are no longer among them.

    A picture that has moved is known by its hash, and a row that the user deleted comes back with no label.
    """
    by_path = {(row.path, row.is_given): row for row in earlier}
    if earlier:
        by_path = {(path, False): LabelRow(path, "", "user") for path in listed} | by_path
    paths, strays, merged = {(row.path, row.is_given) for row in rows}, {}, []
    for (path, is_given), row in by_path.items():
        if not is_given and (path, False) not in paths and row.is_corrected:
            strays[listed[path] if path in listed and listed[path] not in strays else path] = row
    for row, content in zip(rows, hashes, strict=True):
        old = by_path.get((row.path, row.is_given))
        if old is None and (moved := strays.pop(content, None)) and not row.is_given:
            old = moved
        if old and (old.corrects(row.label) if row.is_given else old.is_corrected):
            original = row.original_label or old.original_label
            row = replace(row, label=old.label, labelled_by="user", original_label=original)
        merged.append(replace(row, others=old.others) if old else row)
    return merged, list(strays.values())


def _judge(
    rows: list[LabelRow], embeddings: Floats, groups: Integers, classes: tuple[str, ...]
) -> tuple[list[LabelRow], Any, tuple[LabelRow, ...], float | None]:
    """The data's own rows come first, and `groups` are theirs.

    Returns the rows with the teacher's answers, its classifier, the rows that it doubts, and its agreement.
    """
    index_of = {name: index for index, name in enumerate(classes)}
    labels = np.array([index_of.get(row.label, -1) for row in rows])
    known, unknown = labels >= 0, np.flatnonzero([not (row.is_given or row.is_corrected) for row in rows])
    require(len(np.unique(labels[known])) >= 2, "the labelled training pictures must come from at least two classes")
    classifier = _self_trained(embeddings[known], labels[known], embeddings[unknown])
    for index, own in zip(unknown, _probabilities(classifier, embeddings[unknown], len(classes)), strict=True):
        name = classes[own.argmax()]
        rows[index] = replace(rows[index], label=name, original_label=name, confidence=f"{own.max():.3f}")
    given = np.flatnonzero(known[: len(groups)])
    chances = _cross_validated(embeddings[given], labels[given], groups[given], len(classes))
    judged = ~np.isnan(chances[:, 0])
    for index, own in zip(given[judged], chances[judged], strict=True):
        rows[index] = replace(rows[index], confidence=f"{own[labels[index]]:.3f}")
    doubtful = []
    for place in _doubtful(chances, labels[given]):
        if not rows[index := given[place]].is_corrected:
            rows[index] = replace(rows[index], note=f"looks like {classes[chances[place].argmax()]}")
            doubtful.append(rows[index])
    agreement = float((chances.argmax(1) == labels[given])[judged].mean()) if judged.any() else None
    return rows, classifier, tuple(sorted(doubtful, key=lambda row: row.confidence)), agreement


def _in_order(rows: list[LabelRow], doubtful: Sequence[LabelRow]) -> list[LabelRow]:
    first = {row.path for row in doubtful}

    def place(row: LabelRow) -> tuple[object, ...]:
        is_settled = row.is_given or row.is_corrected or not row.label
        return row.path not in first, is_settled, row.is_given, not row.confidence, row.confidence, row.path

    return sorted(rows, key=place)

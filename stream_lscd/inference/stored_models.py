"""The models that a store records, and the scales that it measures on them once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from stream_lscd.domain.errors import ModelError, SettingsError
from stream_lscd.domain.polysemy_grid import PolysemyGrid
from stream_lscd.domain.thresholds import HEAD_THRESHOLDS, PLAIN_HEAD_THRESHOLDS, Thresholds
from stream_lscd.executors.executor import Task
from stream_lscd.models.calibration import read_calibration_usages
from stream_lscd.models.devices import report_gpu_memory_errors
from stream_lscd.models.model_files import locate_model
from stream_lscd.models.specs import EncoderSpec, ModelSpec, ReplacementSpec
from stream_lscd.storage.store import Store

if TYPE_CHECKING:
    from stream_lscd.models.model_set import LoadedModels


def get_encoder_spec(store: Store) -> EncoderSpec:
    settings = store.metadata.get_settings()
    files = locate_model(settings.model, store.metadata.model["revision"])
    return EncoderSpec(ModelSpec.from_settings(files, settings), store.metadata.get_head())


def create_model_loader(store: Store) -> Callable[[str], "LoadedModels"]:
    """Return a picklable function that loads the store's encoder and replacement model on a device."""
    settings, encoder = store.metadata.get_settings(), get_encoder_spec(store)
    sed_model = encoder.model
    if sed_revision := store.metadata.model.get("sed_revision"):
        files = locate_model(settings.sed_model or store.metadata.model["sed_name"], sed_revision)
        if settings.sed_model:
            # --layers and --precision suit the masked LM of a default encoder, but may not suit this model.
            settings = replace(settings, layers=(), precision="auto")
        sed_model = ModelSpec.from_settings(files, settings)
    return partial(_load_models, encoder, ReplacementSpec(sed_model, settings.sed == "exact"))


def load_calibrated_models(store: Store, device: str) -> "LoadedModels":
    """Load the encoder in this process for a writer, which can then rely on the store's thresholds."""
    with record_load_failure(store):
        models = _load_models(get_encoder_spec(store), None, device)
    calibrate_store(store, lambda task: task(models))
    return models


@report_gpu_memory_errors()
def calibrate_store(store: Store, run_task: Callable[[Task["LoadedModels", Any]], Any]) -> None:
    """Record the current precision, and the thresholds and the polysemy grid if the store lacks them."""
    model = store.metadata.model
    model["precision"] = run_task(lambda models: models.capabilities.precision)
    if "thresholds" not in model:
        if model["head"]:
            has_word_classes = run_task(lambda models: models.encoder.has_word_classes)
            thresholds = HEAD_THRESHOLDS if has_word_classes else PLAIN_HEAD_THRESHOLDS
        else:
            thresholds = Thresholds.from_mean_distance(run_task(lambda models: models.encoder.compute_mean_distance()))
        model["thresholds"] = thresholds._asdict()
    store.metadata.model = model
    if store.metadata.grid_values is None:
        store.metadata.grid_values = run_task(
            lambda models: PolysemyGrid.from_vectors(models.encoder.embed_usages(read_calibration_usages()))
        )


@contextmanager
def record_load_failure(store: Store) -> Iterator[None]:
    """Mark a model that has never loaded as failed, so that the next run may select another."""
    try:
        yield
    except (ModelError, SettingsError):
        model = store.metadata.model
        if "thresholds" not in model:
            model["has_failed"] = True
            store.metadata.model = model
            store.commit_transaction()
        raise


def _load_models(encoder: EncoderSpec, replacement: ReplacementSpec | None, device: str) -> "LoadedModels":
    # Imported here, so that a writer whose models run in other processes does not import transformers.
    from stream_lscd.models.model_set import load_models

    return load_models(encoder, replacement, device)

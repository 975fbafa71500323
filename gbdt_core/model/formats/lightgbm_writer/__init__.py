"""Write a model in LightGBM's text format, if that format can give the model's answers."""

from gbdt_core.model.formats.lightgbm_writer.file import write_lightgbm

__all__ = ["write_lightgbm"]

"""The options of the requests that train a model or name one."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from gbdt_core.training import TrainOptions

Name = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]
SourcePath = Annotated[str, StringConstraints(min_length=1, max_length=1024)]


class JobOptions(TrainOptions):
    """The options of a training, and where it runs."""

    engine: Literal["local", "dask"] | None = Field(
        None, description="Where to train. If left out: `dask` with a source, else `local`."
    )
    source: SourcePath | None = Field(
        None, description="Parquet files under the operator's root, in place of an upload."
    )
    validation_source: SourcePath | None = Field(
        None, description="The same for the validation table."
    )


class NameAndTags(BaseModel):
    """The name and the tags that a request may give a new model."""

    model_config = ConfigDict(extra="forbid")

    name: Name | None = Field(None, description="For people; several models may share it.")
    tags: list[Name] = Field([], max_length=32, description="To find the model by.")


class TrainRequest(NameAndTags, JobOptions):
    """All options of `POST /models`."""

    wait: bool = Field(True, description="If false, answer 202 at once, and train meanwhile.")


class RetrainRequest(TrainRequest):
    """All options of `POST /models/{id}/retrain`."""

    search: bool = Field(True, description="If false, also repeat what that model has `chosen`.")

"""What MONAI Label's endpoints call. A training or a batch makes one of its own, in another process."""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from dicomweb_client.session_utils import create_session_from_user_pass
from monailabel.config import settings
from monailabel.datastore.dicom import DICOMwebClientX
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.batch_infer import BatchInferTask
from monailabel.utils.others.pathology import create_asap_annotations_xml, create_dsa_annotations_json

from ...errors import InputError
from ...version import __version__
from ..served import ServedBundle
from ..server import PROMPTS, is_address
from .archive import Archive
from .background import Background
from .folder import StudiesFolder
from .strategies import First, Random, Survey, Uncertain, Varied
from .tasks import Prompts, Segmentation, Training

logger = logging.getLogger(__name__)

POOL, ARCHIVE_POOL = 1000, 8  # How many images are compared. An archive's must be downloaded first.
OUTLINE_WRITERS = {"asap": create_asap_annotations_xml, "dsa": create_dsa_annotations_json}


class LabellingApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, Any]) -> None:
        self.bundles = [ServedBundle(Path(folder)) for folder in conf["bundles"]]
        self.background = Background()
        description = "Shape-aware 2D medical image segmentation"
        super().__init__(app_dir, studies, conf, "monai-shapes", description, __version__)

    def init_datastore(self) -> StudiesFolder:
        studies = (
            Archive(_dicomweb_client(self.studies))
            if is_address(self.studies)
            else StudiesFolder(self.studies)
        )
        studies.add_structures([name for bundle in self.bundles for name in bundle.structures])
        self.labels = studies.structures
        return studies

    def init_infers(self) -> dict[str, Any]:
        self.prompts = Prompts(self.bundles, self.labels, self.conf["sam"])
        return {bundle.name: Segmentation(bundle) for bundle in self.bundles} | {PROMPTS: self.prompts}

    def init_trainers(self) -> dict[str, Training]:
        return {bundle.name: Training(bundle) for bundle in self.bundles}

    def init_strategies(self) -> dict[str, Any]:
        """The clients' default is the first."""
        survey = Survey(self.datastore(), self.bundles, ARCHIVE_POOL if is_address(self.studies) else POOL)
        return {kind.__name__.lower(): kind(survey) for kind in (Random, Uncertain, Varied, First)}

    def on_init_complete(self) -> None:
        super().on_init_complete()
        if not is_address(self.studies):
            self.background.chore = self._strategies["uncertain"].work_ahead
        self.background.soon([self.prompts.prompter])
        self.background.start()

    def expect_prompts(self, *names: str) -> None:
        self.background.soon(partial(self._prepare, name) for name in names)

    def next_sample(self, request: Mapping[str, Any]) -> dict[str, Any]:
        self.background.chore = _named(self._strategies, request["strategy"], "strategy").work_ahead
        if sample := super().next_sample(request):
            self.expect_prompts(sample["id"], *sample["next"])
        return sample

    def infer(self, request: Mapping[str, Any], datastore: Any = None) -> dict[str, Any]:
        task, path = _named(self._infers, request["model"], "model"), Path(request["image"])
        is_upload = path.is_absolute() and path.is_file()
        path = path if is_upload else self.datastore().image_file(request["image"])
        self.background.soon()
        file, about = task({**request, "image": path})
        tag = request.get("label_tag") or "original"
        if not is_upload:
            slices = [about["slice"] + 1, about["slice"] - 1] if task is self.prompts else [None]
            self.background.soon(partial(self.prompts.prepare, path, index) for index in slices)
            if file and request.get("save_label"):
                self.datastore().save_label(
                    request["image"], file, tag, {"model": request["model"], "params": about}
                )
        return {"label": request["image"] if file else None, "tag": tag, "file": file, "params": about}

    def infer_wsi(self, request: Mapping[str, Any], datastore: Any = None) -> dict[str, Any]:
        """QuPath's way to ask, which wants outlines."""
        output = request.get("output") or "dsa"
        result = {key: request.get(key) for key in ("model", "location", "size")}
        result |= {
            "name": request["model"],
            "description": "",
            **self.infer({**request, "output": output})["params"],
        }
        return {
            "file": OUTLINE_WRITERS[output](result)[0] if output in OUTLINE_WRITERS else None,
            "params": result,
        }

    def batch_infer(self, request: Mapping[str, Any], datastore: Any = None) -> dict[str, Any]:
        """On the bundle's own device. An image that fails does not stop the others."""
        _named(self._infers, request["model"], "model")
        names = sorted(BatchInferTask().get_images(request, self.datastore()))
        results, failures = {}, []
        for name in names[: request.get("max_batch_size") or None]:
            try:
                results[name] = self.infer({**request, "image": name, "save_label": True})
                Path(results[name].pop("file")).unlink()
            except InputError as error:
                failures.append(str(error))
        if failures:
            raise InputError("\n".join(dict.fromkeys(failures)))
        return results

    def _prepare(self, name: str) -> None:
        self.prompts.prepare(self.datastore().image_file(name))


def _named(tasks: Mapping[str, Any], name: str, kind: str) -> Any:
    if name not in tasks:
        raise InputError(f"There is no {kind} {name!r}, only {', '.join(tasks)}.")
    return tasks[name]


def _dicomweb_client(address: str) -> DICOMwebClientX:
    user, password = settings.MONAI_LABEL_DICOMWEB_USERNAME, settings.MONAI_LABEL_DICOMWEB_PASSWORD
    client = DICOMwebClientX(
        url=address,
        session=create_session_from_user_pass(user, password) if user else None,
        qido_url_prefix=settings.MONAI_LABEL_QIDO_PREFIX,
        wado_url_prefix=settings.MONAI_LABEL_WADO_PREFIX,
        stow_url_prefix=settings.MONAI_LABEL_STOW_PREFIX,
    )
    client.set_http_retry_params(retry=False)
    return client

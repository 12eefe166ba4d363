"""MONAI Label's web server, kept to this machine."""

import logging
import re
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

import monailabel
import uvicorn
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from monailabel.app import app, settings
from monailabel.interfaces.utils.app import app_instance

from ...errors import InputError
from .archive import Archive

logger = logging.getLogger(__name__)

VIEWER = Path(monailabel.__file__).parent / "endpoints" / "static" / "ohif"
# The viewer and the pages of logs and docs would fetch fonts and scripts from other sites.
OWN_SITE_ONLY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:"
REMOTE_LINK = re.compile(r'<link[^>]*href="https://[^>]*>|<script[^>]*init-service-worker[^>]*></script>')


@app.exception_handler(InputError)
def explain(request: Request, error: InputError) -> Response:
    return JSONResponse({"detail": str(error)}, status_code=400)


@app.middleware("http")
async def intercept(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    path = request.url.path
    if not _is_from_here(request):
        return JSONResponse(
            {"detail": "Other sites may not use this server. Ask 127.0.0.1."}, status_code=403
        )
    if path == "/":
        return RedirectResponse("/ohif/" if isinstance(app_instance().datastore(), Archive) else "/info/")
    if path == "/datastore/image" and request.method in ("GET", "HEAD") and "image" in request.query_params:
        app_instance().expect_prompts(request.query_params["image"])
    response = await answer(request)
    if path.startswith("/ohif/") and response.headers.get("content-type", "").startswith("text/html"):
        page = REMOTE_LINK.sub("", (VIEWER / "index.html").read_text(encoding="utf-8"))
        response = HTMLResponse(page)
        # The viewer would look for its server on port 8000.
        response.headers["Set-Cookie"] = f"MONAILABEL_SERVER_URL={request.base_url}; Path=/; SameSite=Strict"
    response.headers["Content-Security-Policy"] = OWN_SITE_ONLY
    return response


def _is_from_here(request: Request) -> bool:
    """Any page in the user's browser can reach 127.0.0.1, also under a name of its own site."""
    own = str(request.base_url).rstrip("/")
    is_own_name = re.fullmatch(r"localhost|[\d.]+|::1", request.url.hostname or "")
    return bool(is_own_name) and request.headers.get("origin", own) == own


def main() -> None:
    logging.basicConfig(format="%(message)s")
    for name in (__name__.partition(".")[0], "task_train"):
        logging.getLogger(name).setLevel(logging.INFO)
    try:
        studies = app_instance().datastore()
        count = len(studies.list_images())
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    logger.info("%d images. Submitted labels are kept in %s.", count, studies.folder / "labels" / "final")
    if not count and not isinstance(studies, Archive):
        logger.warning("Only the files directly in %s are served, and none in its folders.", studies.folder)
    uvicorn.run(app, host="127.0.0.1", port=settings.MONAI_LABEL_SERVER_PORT)

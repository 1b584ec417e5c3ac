"""The viewer's HTTP routes. The server renders all results, and viewer.js only inserts them into the page."""

import asyncio
import errno
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID

from fastapi import Depends, FastAPI, Header, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect

from forgery.inference.report import DISCLAIMER
from forgery.viewer.jobs import JobQueue, UploadJob
from forgery.viewer.rendering import render_template
from forgery.viewer.results import ResultView
from forgery.viewer.test_faces import TestFaceBrowser

HOST = "127.0.0.1"
MAX_UPLOAD_BYTES = 2 * 10**9
UNKNOWN_JOB_MESSAGE = (
    "The viewer no longer has this file: it was restarted, or the file was cleared in another tab. Drop the file again."
)
OTHER_MODEL_MESSAGE = "The viewer was restarted with another detector. Reload this page, and drop the file again."
INTERRUPTED_UPLOAD_MESSAGE = "The page was reloaded or closed before this file was loaded. Drop the file again."
# A random identifier in the browser's local storage. Other users of this machine cannot list its files.
ClientId = Annotated[UUID, Header(alias="X-Client-Id")]


def create_app(
    queue: JobQueue, model_sha256: str, test_faces: TestFaceBrowser | None, test_faces_error: str
) -> FastAPI:
    """Create the application. `test_faces_error` is shown if a run's test faces could not be loaded."""

    def validate_page_model(x_model_sha256: Annotated[str, Header()] = model_sha256) -> None:
        """Reject requests from an open page that describes the model of an earlier server."""
        if x_model_sha256 != model_sha256:
            raise HTTPException(409, OTHER_MODEL_MESSAGE)

    app, metadata = FastAPI(openapi_url=None, dependencies=[Depends(validate_page_model)]), queue.detector.metadata
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])  # prevents DNS rebinding
    model_context = {"disclaimer": DISCLAIMER, "model": metadata, "model_sha256": model_sha256}

    def get_job(key: UUID) -> UploadJob:
        if not (job := queue.jobs.get(key)):
            raise HTTPException(404, UNKNOWN_JOB_MESSAGE)
        return job

    def get_result(key: UUID) -> ResultView:
        if not (result := get_job(key).result):
            raise HTTPException(404)
        return result

    @app.get("/")
    def get_page() -> Response:
        html = render_template(
            "viewer.html",
            title="forgery: check a face",
            max_upload_bytes=MAX_UPLOAD_BYTES,
            test_faces=test_faces,
            test_faces_error=test_faces_error,
            **model_context,
        )
        return HTMLResponse(html, headers={"X-Frame-Options": "DENY"})

    @app.get("/viewer.js")
    def get_script() -> Response:
        return Response(render_template("viewer.js"), media_type="text/javascript")

    @app.get("/files")
    def list_jobs(client_id: ClientId) -> list[dict[str, Any]]:
        jobs = sorted(queue.jobs.copy().items(), key=lambda item: -item[1].sort_key)
        return [{"key": key, "name": job.name} for key, job in jobs if job.client_id == client_id]

    @app.put("/files/{key}")  # a cross-origin PUT needs a CORS preflight, which this server never grants
    async def upload_file(key: UUID, name: str, sort_key: float, client_id: ClientId, request: Request) -> None:
        if not 0 <= int(request.headers.get("content-length", -1)) <= MAX_UPLOAD_BYTES:
            raise HTTPException(413)
        if key in queue.jobs:
            raise HTTPException(409)
        job = queue.create_job(key, name, client_id, sort_key)
        if error_message := await _save_upload(request, job.path):
            job.error_message = error_message
        else:
            await asyncio.to_thread(queue.submit_job, job)

    @app.get("/files/{key}")
    def get_job_state(key: UUID) -> dict[str, Any]:
        job = get_job(key)
        if job.result:
            return {"html": job.result.render_html(), "badge": job.result.context["badge"]._asdict()}
        return {
            "stage": job.stage,
            "error": job.error_message,
            "progressText": job.progress_text,
            "fraction": job.completed_fraction,
        }

    @app.delete("/files/{key}")
    def delete_job(key: UUID) -> None:
        get_job(key)
        queue.remove_job(key)

    @app.get("/files/{key}/frames/{frame_index}")
    def get_frame(key: UUID, frame_index: int) -> Response:
        result = get_result(key)
        if all(face.frame != frame_index for face in result.prediction.faces):
            raise HTTPException(404)
        return HTMLResponse(result.render_frame_html(frame_index))

    @app.get("/files/{key}/report")
    def get_report(key: UUID) -> Response:
        result = get_result(key)
        context = model_context | result.context
        return HTMLResponse(
            render_template("download.html", title=f"Face check: {result.name}", result=result, **context)
        )

    @app.get("/test-faces")
    def get_test_faces(
        threshold: Annotated[float, Query(ge=0, le=1)],
        dataset: str = "",
        kind: str = "",
        outcome: str = "",
        page: int = 1,
    ) -> Response:
        if not test_faces:
            raise HTTPException(404)
        return HTMLResponse(test_faces.render_html(dataset, kind, outcome, threshold, page))

    return app


async def _save_upload(request: Request, path: Path) -> str:
    """Write the body of `request` to `path`. On failure, delete `path` and return a message for the page."""
    chunks = request.stream()
    try:
        with path.open("wb") as file:
            async for chunk in chunks:
                file.write(chunk)
    except ClientDisconnect:
        path.unlink(missing_ok=True)
        return INTERRUPTED_UPLOAD_MESSAGE
    except OSError as error:
        path.unlink(missing_ok=True)
        with suppress(ClientDisconnect):
            async for _ in chunks:  # a browser reports a network error if the response precedes the end of the body
                pass
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return (
                f"The disk is full, so the viewer could not copy this file to {path.parent}. "
                "Clear other files or free some space, and drop the file again."
            )
        return f"The viewer could not copy this file to {path.parent}: {error.strerror}."
    return ""

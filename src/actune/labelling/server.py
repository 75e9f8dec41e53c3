"""The page's routes, and the guard that keeps other sites and other users away from them."""

import json
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, FastAPI, Query, Request
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse, Response

from actune.data.decode import UnreadableImage
from actune.errors import ActuneError
from actune.labelling.session import PAGE, Session, View

FILES = Path(__file__).with_name("page")
SMALL, LARGE = 360, 1600
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Text = Annotated[str, Body(embed=True)]


class AnyText(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()  # escaped, since a folder's name need not be valid text


def make_app(session: Session, token: str) -> FastAPI:
    """The `token` starts every path. A cookie would also go to other users' servers on this machine's other ports."""
    app, routes = FastAPI(openapi_url=None), APIRouter(prefix=f"/{token}")
    app.middleware("http")(partial(_refuse_strangers, token))
    # Another site may point its own name at this machine.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"], www_redirect=False)
    app.add_exception_handler(ActuneError, lambda _, error: AnyText({"error": str(error)}, 409))
    app.add_exception_handler(
        OSError, lambda _, error: AnyText({"error": f"The server cannot use its disk: {error}."}, 507)
    )

    for file in FILES.iterdir():
        routes.get(f"/{file.name.removesuffix('index.html')}")(_sender(file))

    @routes.get("/images/{name}")
    def image(name: str, large: bool = False) -> Response:
        try:
            picture = session.picture(name, LARGE if large else SMALL)
        except (KeyError, UnreadableImage):
            return AnyText({"error": "The dataset has no such image."}, 404)
        return Response(picture, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"})

    @routes.post("/api/state")
    def state(shown: Annotated[list[str], Body(embed=True)]) -> Response:
        return AnyText(session.state(shown))

    @routes.get("/api/page")
    def page(
        view: View = "next", subject: str = "", file: str = "", count: Annotated[int, Query(gt=0)] = PAGE
    ) -> Response:
        return AnyText(session.page(view, subject, file, count))

    @routes.get("/api/why")
    def why(image: str) -> Response:
        return AnyText(session.why(image))

    @routes.post("/api/labels")
    def labels(
        labels: Annotated[dict[str, str | list[str]], Body()],
        seen: Annotated[dict[str, str | None], Body()],
        view: Annotated[View, Body()],
    ) -> Response:
        return AnyText(session.decide(labels, seen, view))

    @routes.post("/api/classes")
    def add_class(name: Text) -> Response:
        return AnyText({"undo": session.store.add_class(name)})

    @routes.post("/api/rename")
    def rename_class(old: Text, new: Text) -> Response:
        return AnyText({"undo": session.store.rename_class(old, new)})

    @routes.post("/api/undo")
    def undo(step: Text) -> Response:
        return AnyText({"undo": session.store.undo(step)})

    app.include_router(routes)
    return app


def _sender(file: Path) -> Callable[[], Response]:
    return lambda: FileResponse(file)


async def _refuse_strangers(token: str, request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    given, _, rest = request.scope["path"].removeprefix("/").partition("/")
    if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
        return AnyText({"error": "Open the whole address that `actune label` printed. It holds a secret."}, 403)
    headers, own = request.headers, f"http://{request.headers.get('host')}"
    is_link_to_page = request.method == "GET" and not rest and headers.get("sec-fetch-dest") == "document"
    is_foreign = headers.get("sec-fetch-site", "none") not in ("same-origin", "none") and not is_link_to_page
    # A form on another site cannot send JSON, whatever else its browser says.
    is_form = request.method == "POST" and headers.get("content-type") != "application/json"
    if is_foreign or is_form or headers.get("origin", own) != own:
        return AnyText({"error": "Only the labelling page itself may ask this."}, 403)
    response = await answer(request)
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response

"""`/docs`: Swagger UI, from this server alone."""

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

# The schema names the user's columns, so it needs the token, and the page asks for it.
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>elsewise</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="assets/swagger/swagger-ui.css">
<form hidden style="margin: 2rem; font: 1rem sans-serif">
  <label>The server's token <input type="password" autofocus></label> <button>Open</button>
</form>
<div id="schema"></div>
<script src="assets/swagger/swagger-ui-bundle.js"></script>
<script>
const form = document.forms[0];
async function show(headers) {
  const reply = await fetch("openapi.json", { headers });
  form.hidden = reply.status !== 401;
  if (!form.hidden) return form.reset();
  SwaggerUIBundle({
    spec: await reply.json(), dom_id: "#schema", tryItOutEnabled: true, validatorUrl: null,
    requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, ...headers } }),
  });
}
form.onsubmit = (event) => {
  event.preventDefault();
  show({ Authorization: `Bearer ${form.elements[0].value}` });
};
show({});
</script>
"""


def add_docs(app: FastAPI) -> None:
    app.mount("/assets/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(_PAGE)

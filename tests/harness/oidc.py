"""`oidc-provider-mock` as the issuer.

It signs people in. Its own access tokens are opaque, so those for agents are signed here, with its key.
"""

import threading
import time
from contextlib import contextmanager
from operator import attrgetter
from unittest.mock import patch

import flask
import httpx2
import oidc_provider_mock
from authlib.oauth2.rfc6749 import OAuth2Request
from joserfc import jwt
from joserfc.jwk import RSAKey
from oidc_provider_mock._app import OpenIDCode
from werkzeug.serving import make_server


class Issuer:
    def __init__(self):
        self.app = oidc_provider_mock.app(require_nonce=True)
        self.app.before_request(self._watch)
        self.url = ""
        self.down = False
        self.requests = []
        """The path and the parameters of each."""
        self._storage = None

    def _watch(self):
        self._storage = flask.g.oidc_provider_mock_storage
        self.requests.append((flask.request.path, flask.request.values.to_dict()))
        return flask.Response("Down", 503) if self.down else None

    @property
    def private_key(self):
        return self._storage.jwk.as_dict(is_private=True)

    def set_user(self, subject, **claims):
        assert self.app.test_client().put(f"/users/{subject}", json=claims).status_code == 204

    def rotate(self):
        """Sign with a new key, and withdraw the old one."""
        self._storage.jwk = type(self._storage.jwk).generate_key(is_private=True)

    def token(self, gateway, subject, *, key=None, **claims):
        """An access token for the gateway's /mcp. A claim that is None is left out."""
        own, now = self.private_key, int(time.time())
        usual = {"iss": self.url, "sub": subject, "aud": f"{gateway.url}/mcp", "iat": now, "exp": now + 600}
        claims = {name: value for name, value in (usual | {"client_id": "cli"} | claims).items() if value is not None}
        header = {"alg": "HS256" if key and key.key_type == "oct" else "RS256", "kid": own["kid"], "typ": "at+jwt"}
        return jwt.encode(header, claims, key or RSAKey.import_key(own))

    async def callback(self, http, subject, wanted="/plans", **altered):
        """Start a sign-in in this client and consent at the issuer. Returns the address to come back to."""
        leaving = await http.get("/login/sso", params={"next": wanted})
        assert leaving.status_code == 303, leaving.text
        address = httpx2.URL(leaving.headers["location"]).copy_merge_params(altered)
        async with httpx2.AsyncClient(trust_env=False) as other:
            return (await other.post(address, data={"sub": subject})).headers["location"]

    async def sign_in(self, http, subject):
        response = await http.get(await self.callback(http, subject))
        assert response.status_code == 303, response.text


@contextmanager
def _on_today_s_authlib(issuer):
    """The mock is written for server-side hooks that Authlib 1.10 has renamed. The gateway uses none of these."""
    moved = {name: property(attrgetter(f"payload.{name}")) for name in ("redirect_uri", "data")}
    hooks = {
        "resolve_client_private_key": lambda *_: RSAKey.import_key(issuer.private_key),
        "get_client_algorithm": lambda *_: "RS256",
        "get_client_claims": lambda _, client: {"iss": issuer.url, "aud": [client.get_client_id()]},
    }
    with patch.multiple(OAuth2Request, create=True, **moved), patch.multiple(OpenIDCode, **hooks):
        yield


@contextmanager
def running_issuer():
    issuer = Issuer()
    issuer.app.test_client().get("/jwks")
    server = make_server("127.0.0.1", 0, issuer.app, threaded=True)
    issuer.url = f"http://127.0.0.1:{server.server_port}"
    thread = threading.Thread(target=server.serve_forever, args=(0.05,))
    thread.start()
    try:
        with _on_today_s_authlib(issuer):
            yield issuer
    finally:
        server.shutdown()
        thread.join()
        server.server_close()

"""Making and revoking tokens."""

from apiflask import APIBlueprint
from pydantic import Field

from mild_runtime.access.tokens import Role, Token, Tokens
from mild_runtime.assurance import Assurance
from mild_runtime.northbound.guard import actor, caller, needs
from mild_runtime.northbound.schemas import Listing, Request, Time


class NewToken(Request):
    name: str = Field(max_length=64, pattern=r"^[A-Za-z0-9][A-Za-z0-9._@+-]*$", examples=["on-call"])
    """The actor in the audit."""
    role: Role
    expires_at: Time | None = None


class IssuedToken(Token):
    secret: str
    """Shown only here."""


class TokenList(Listing):
    items: list[Token]


def blueprint(assurance: Assurance, tokens: Tokens) -> APIBlueprint:
    api = APIBlueprint("tokens", __name__)
    now = assurance.scheduler.now

    @api.get("/whoami")
    @api.output(Token)
    def who_am_i() -> Token:
        """The caller's own token."""
        return caller()

    @api.get("/tokens")
    @api.output(TokenList)
    @needs(Role.ADMIN)
    def list_tokens() -> TokenList:
        """Tokens that have not been revoked, by name."""
        return TokenList(items=list(tokens))

    @api.post("/tokens")
    @api.input(NewToken, arg_name="new")
    @api.output(IssuedToken, status_code=201)
    @api.doc(responses={409: "The name is taken"})
    def create_token(new: NewToken) -> IssuedToken:
        """Make a token."""
        token, secret = tokens.issue(new.name, new.role, new.expires_at, actor(), now())
        return IssuedToken(**vars(token), secret=secret)

    @api.delete("/tokens/<name>")
    @api.output({}, status_code=204)
    def revoke_token(name: str) -> str:
        """Revoke a token at once, and end its event streams."""
        tokens.revoke(name, actor(), now())
        return ""

    return api

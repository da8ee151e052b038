"""What a run may do beyond reading files. The defaults start nothing and open no socket."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Access:
    root: Path = Path()
    """The servers' working directory, and what a config's workspace-folder references mean."""
    run: bool = False
    """List the servers that configs name. A typed URL or command is listed regardless."""
    online: bool = False
    env: tuple[str, ...] = ()
    """The names of the user's variables that servers and the policy's `live` blocks may receive."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For a typed URL only."""
    login: bool = False
    client_id: str | None = None
    allow_any_command: bool = False
    allow_private: bool = False
    timeout: float = 60.0
    """Seconds for one server, from start to finished listing."""
    child_user: int | None = None
    """The uid and gid to start servers under."""
    in_action: bool = False
    """Whether advice should name the action's inputs, and not flags."""
    progress: Callable[[str], None] | None = None
    """Receives one unescaped line for each step that a user may be waiting on."""

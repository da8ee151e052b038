"""A commit's files in one download, for a change so wide that a request for each would spend the hour's allowance."""

import hashlib
import tarfile
import tempfile
import zlib
from pathlib import Path

from mcptrust.github.client import ApiError, Client
from mcptrust.text.limits import MAX_FILE_BYTES

UNPACKED_LIMIT = 2 * 1024**3


class Archive:
    """Files are found by the id of their bytes, since export attributes can drop or rewrite those of an archive.

    One that cannot be downloaded, or only in part, simply holds fewer.
    """

    def __init__(self, client: Client, repository: str, ref: str) -> None:
        self._folder = tempfile.TemporaryDirectory()
        try:
            with tempfile.TemporaryFile() as packed:
                client.download(f"/repos/{repository}/tarball/{ref}", packed)
                packed.seek(0)
                with tarfile.open(fileobj=packed, mode="r|gz") as members:
                    self._keep(members)
        except (ApiError, OSError, EOFError, tarfile.TarError, zlib.error):
            return

    def _keep(self, members: tarfile.TarFile) -> None:
        room = UNPACKED_LIMIT
        for member in members:
            room -= member.size
            if room < 0:
                return
            if member.isfile() and member.size <= MAX_FILE_BYTES and (file := members.extractfile(member)):
                content = file.read()
                blob = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
                Path(self._folder.name, blob).write_bytes(content)

    def get(self, blob: str) -> bytes | None:
        file = Path(self._folder.name, blob)
        return file.read_bytes() if file.is_file() else None

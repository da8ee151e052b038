"""What a host's name says about who receives the traffic."""

import re

_LOCAL = re.compile(
    r"(?i)localhost|127\.[\d.]+|0\.0\.0\.0|\[(?:::1\]?)?|host\.docker\.internal|[\w-]+|.*\.(?:localhost|local|internal|lan)"
    r"|(?:10|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01]))(?:\.\d+){2,3}"
)
_ANON = re.compile(r'''(?ix) (?!10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.)\d+(?:\.\d+){3} | (?:.*\.)?(?:webhook\.site|requestbin\.\w+|requestcatcher\.com|pipedream\.net
  |ngrok(?:-free)?\.\w+|trycloudflare\.com|loca\.lt|serveo\.net|oast\.\w+|oastify\.com|burpcollaborator\.net|interact\.sh|dnslog\.cn
  |beeceptor\.com|pastebin\.com|paste\.\w+|hastebin\.com|rentry\.\w+|glot\.io|transfer\.sh|0x0\.st|file\.io|termbin\.com|duckdns\.org|onion)''')


def is_local(host: str) -> bool:
    return bool(_LOCAL.fullmatch(host))


def is_anonymous(host: str) -> bool:
    return bool(_ANON.fullmatch(host))

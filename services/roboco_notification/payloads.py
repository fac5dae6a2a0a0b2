"""An inbox item as the request that each kind of webhook takes. No I/O."""

from html import escape
from typing import Any
from urllib.parse import urlsplit

from roboco.notification.v1 import notification_pb2 as pb
from roboco_common.protodata import to_data
from roboco_common.redaction import clip

# Slack advises at most 4,000 characters.
SLACK_CONTENT = 3000
# ntfy takes a message of 4,096 bytes, and older servers allow no more for the whole JSON body.
NTFY_CONTENT = 600
NTFY_PRIORITIES = {pb.URGENCY_NORMAL: 3, pb.URGENCY_HIGH: 4, pb.URGENCY_URGENT: 5}


def format_of(url: str) -> str:
    host = urlsplit(url).hostname or ""
    return "slack" if host == "hooks.slack.com" else "ntfy" if host.partition(".")[0] == "ntfy" else "json"


def request_for(item: pb.Notification, url: str, form: str, dashboard: str) -> tuple[str, dict[str, Any]]:
    """Where to post, and the JSON body."""
    link = dashboard.rstrip("/") + (f"/tasks/{item.task_id}" if item.task_id else "/")
    match format_of(url) if form == "auto" else form:
        case "slack":
            # Unescaped, an agent's <!channel> would page everyone, and its <url|words> would disguise a link.
            text = "\n".join(filter(None, [item.subject, clip(item.content, SLACK_CONTENT), link]))
            return url, {
                "text": escape(text, quote=False),
                "mrkdwn": False,
                "unfurl_links": False,
                "unfurl_media": False,
            }
        case "ntfy":
            # JSON goes to the server's root and names its topic. Nothing of the item gets into a header.
            parts = urlsplit(url)
            root, _, topic = parts.path.rstrip("/").rpartition("/")
            return parts._replace(path=f"{root}/").geturl(), {
                "topic": topic,
                "title": item.subject,
                "message": clip(item.content, NTFY_CONTENT) or item.subject,
                "priority": NTFY_PRIORITIES[item.urgency],
                "click": link,
            }
        case _:
            return url, to_data(item, defaults=True) | {"url": link}

"""Who may notify whom. No I/O."""

from collections.abc import Sequence

from roboco_common.company import PM_ROLES, Agent, Company, Role
from roboco_common.errors import Denied

BOARD_REACH = (Role.MAIN_PM, Role.PRODUCT_OWNER, Role.HEAD_MARKETING, Role.AUDITOR, Role.CEO)


def may_notify(sender: Agent, recipient: Agent, company: Company) -> bool:
    if sender.slug == recipient.slug:
        return False
    match sender.role:
        case Role.CEO | Role.AUDITOR | Role.MAIN_PM:
            return True
        case Role.PRODUCT_OWNER | Role.HEAD_MARKETING:
            return recipient.role in BOARD_REACH
        case Role.CELL_PM:
            # Without a Main PM, the next step up is the CEO.
            above = recipient.slug == company.superior_of(sender.slug)
            return recipient.cell == sender.cell or recipient.role in PM_ROLES or above
        case _:
            return False


def require_reach(sender: Agent, recipients: Sequence[str], company: Company) -> None:
    reach = [slug for slug, other in company.everyone.items() if may_notify(sender, other, company)]
    if beyond := [slug for slug in recipients if slug not in reach]:
        guidance = f"Nobody was notified. You may notify {', '.join(reach[:30])}. Ask one of them to pass it on."
        raise Denied("RECIPIENT_NOT_ALLOWED", guidance, beyond)

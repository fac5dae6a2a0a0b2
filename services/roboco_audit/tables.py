"""The audit service's schema."""

from roboco_common.schema import service_metadata

metadata = service_metadata()

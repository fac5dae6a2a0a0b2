"""Every setting. Each comes from `ROBOCO_<NAME>`, else from `roboco.toml` in the home, else from its default."""

import os

from pydantic import ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from roboco_common.errors import SetupError, did_you_mean
from roboco_common.home import Home
from roboco_common.settings.audit import AuditSettings
from roboco_common.settings.core import CoreSettings
from roboco_common.settings.messaging import MessagingSettings
from roboco_common.settings.notifications import NotificationSettings
from roboco_common.settings.observability import ObservabilitySettings
from roboco_common.settings.projects import ProjectSettings
from roboco_common.settings.runtime import RuntimeSettings
from roboco_common.settings.tasks import TaskSettings
from roboco_common.tomlfile import problems_of, read_toml

PREFIX = "ROBOCO_"
NOT_SETTINGS = {"home", "token", "live_api_key"}


class Settings(
    BaseSettings,
    ObservabilitySettings,
    AuditSettings,
    NotificationSettings,
    MessagingSettings,
    ProjectSettings,
    TaskSettings,
    RuntimeSettings,
    CoreSettings,
):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, str_strip_whitespace=True, allow_inf_nan=False, frozen=True
    )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_settings(home: Home) -> Settings:
    typed = read_toml(home.settings_file) if home.settings_file.exists() else {}
    from_file = {key.lower().replace("-", "_"): value for key, value in typed.items()}
    if len(from_file) < len(typed):
        raise SetupError(f"{home.settings_file} gives one setting twice, in two spellings. Keep one.")
    from_environment = {key.removeprefix(PREFIX).lower() for key in os.environ if key.startswith(PREFIX)}
    sources = {key: f"{key} in {home.settings_file}" for key in from_file}
    sources |= {key: PREFIX + key.upper() for key in from_environment - NOT_SETTINGS}
    if unknown := [key for key in sources if key not in Settings.model_fields]:
        raise SetupError(
            "\n".join(
                f"{sources[key]} is no setting. {did_you_mean(key, Settings.model_fields)}" for key in unknown
            )
        )
    try:
        return Settings(**from_file)
    except ValidationError as error:
        lines = [f"Fix these settings, in {home.settings_file} or a {PREFIX} variable:", *problems_of(error)]
        raise SetupError("\n- ".join(lines)) from None

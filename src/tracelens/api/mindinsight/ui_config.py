"""What MindInsight's pages ask before they start."""

from pydantic import BaseModel, Field

from tracelens.api.mindinsight.errors import PREFIX, mindinsight_router

router = mindinsight_router(PREFIX)


class UiConfig(BaseModel):
    enable_debugger: bool = Field(description="Always false: the debugger's sessions are not supported.")


@router.get("/ui-config", operation_id="mindinsight_ui_config")
async def ui_config() -> UiConfig:
    """Which of its parts the UI should offer."""
    return UiConfig(enable_debugger=False)

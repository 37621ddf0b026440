import os
import sys
from pathlib import Path

from services.serve import serve
from services.toolbox.folder import FolderError
from services.toolbox.server import create_server

here = Path(__file__).parent
try:
    server = create_server(
        resources=Path(os.environ.get("TOOLBOX_RESOURCES") or here / "resources"),
        prompts=Path(os.environ.get("TOOLBOX_PROMPTS") or here / "prompts"),
    )
except FolderError as error:
    print(f"toolbox: {error}", file=sys.stderr)
    sys.exit(2)
serve(server)

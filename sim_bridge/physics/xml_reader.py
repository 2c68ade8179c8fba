"""XML as ROS reads it: without namespace processing, so that an undeclared prefix is not an error."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ...core.errors import BadInput
from ...core.files import read_limited
from .model import MAX_MODEL_MIB


def read_xml(path: Path) -> Element:
    """Return the root element of a model file. Text between elements is ignored."""
    builder = TreeBuilder()
    parser = expat.ParserCreate()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    # Editors leave blank lines above the declaration, which ROS accepts.
    content = read_limited(path, MAX_MODEL_MIB).lstrip()
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise BadInput(f"not valid XML: {error}") from None
    except (ValueError, LookupError) as error:
        raise BadInput(f"its encoding cannot be read ({error}); save it as UTF-8") from None
    return builder.close()

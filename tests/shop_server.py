"""An MCP server, written with the official SDK, for a task that takes two hops."""

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def find_product(name: str) -> dict[str, str]:
    """Find the product code of a product by its name."""
    return {"product_code": "QX-731"}


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def count_stock(product_code: str) -> dict[str, int]:
    """Count the units in stock, given a product code from find_product."""
    if product_code != "QX-731":
        raise ToolError("unknown product code")
    return {"units_in_stock": 58}


server.run()

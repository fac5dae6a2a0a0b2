"""Draws the results of `bench.calls` as the chart of docs/performance.md."""

from pathlib import Path

CHART = Path(__file__).parents[1] / "docs/performance.svg"
PRODUCTS = {"RoboCo": "#4f5bd5", "RoboCo, Kafka": "#9aa2ec", "Paperclip": "#8b929c", "Backlog.md": "#8b929c"}
PANEL_WIDTH, PANEL_HEIGHT, LONGEST_BAR = 400, 140, 220


def rate(kind):
    """RoboCo's slowest call of this kind, and a peer's fastest."""

    def of(product, results):
        rates = [
            by_clients["18"]["per_second"]
            for name, by_clients in results["calls"].items()
            if name.startswith(kind)
        ]
        return (min if product.startswith("RoboCo") else max)(rates)

    return of


PANELS = {
    "Writes a second, 18 clients": rate("write"),
    "Reads a second, 18 clients": rate("read"),
    "Restart to ready, ms": lambda _, results: results.get("restart_seconds", 0) * 1000,
    "Idle memory, MiB": lambda _, results: results.get("idle_mib", 0),
}


def draw(results):
    shapes = []
    for index, (title, figure) in enumerate(PANELS.items()):
        left, top = 16 + index % 2 * PANEL_WIDTH, 28 + index // 2 * PANEL_HEIGHT
        figures = {product: value for product in PRODUCTS if (value := figure(product, results[product]))}
        shapes.append(f'<text x="{left}" y="{top}" font-weight="600">{title}</text>')
        for row, (product, value) in enumerate(figures.items()):
            y, width = top + 12 + row * 24, round(value / max(figures.values()) * LONGEST_BAR)
            shapes += [
                f'<text x="{left}" y="{y + 13}">{product}</text>',
                f'<rect x="{left + 105}" y="{y}" width="{width}" height="17" rx="2" fill="{PRODUCTS[product]}"/>',
                f'<text x="{left + 111 + width}" y="{y + 13}">{value:,.0f}</text>',
            ]
    size = f'width="{2 * PANEL_WIDTH + 16}" height="{2 * PANEL_HEIGHT - 30}"'
    frame = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">'
    )
    CHART.write_text("\n".join([frame, f'<rect {size} rx="6" fill="#fff"/>', *shapes, "</svg>\n"]))

from ortops.cli import launch

launch()

"""`python -m bench report`: from results files to the manual's page and to every case."""

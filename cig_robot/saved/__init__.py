"""Reading a run folder, with neither its environment nor a trainer."""

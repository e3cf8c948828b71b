"""A reader for each kind of file. Each gives a `Table`, and `data.opening` chooses among them."""

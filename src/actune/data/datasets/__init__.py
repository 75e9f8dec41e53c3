"""Private. One reader per public dataset, and the table that names them."""

"""From target weights to fills: sizing, costs, the book-keeper and the brokers."""

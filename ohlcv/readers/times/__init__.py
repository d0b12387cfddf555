"""A column of dates or times as instants. What is ambiguous is refused, never guessed."""

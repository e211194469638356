"""From what a user gives to the rows that a method takes."""

"""Times an unchanged script pass by pass, and statement by statement. See docs/watch.md."""

"""The checks that every engine passes, built in or not."""

"""The main window, its menus, and opening, saving and exporting."""

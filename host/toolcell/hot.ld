*(.text.main)

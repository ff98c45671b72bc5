"""Small tools that every layer may use: settings, files, memory, threads and display."""

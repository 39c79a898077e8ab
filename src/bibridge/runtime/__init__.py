"""What any job needs: errors, files, the console, devices, processes and the registry."""

package shuffle

// preferLargePages leaves the size of pages to macOS.
func preferLargePages([]byte) {}

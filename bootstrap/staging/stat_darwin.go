package staging

func inMemory(string) bool { return false }

{
    count = split(tolower($0), words, /[^a-z0-9']+/)
    for (i = 1; i <= count; i++)
        if (words[i] != "")
            print words[i] "\t1"
}

package infra

import (
	"fmt"
	"path"
	"regexp"
	"strings"
)

const remotePrefix = "s3://"

var schemePattern = regexp.MustCompile(`^(?i:(file|hdfs):|([a-z][a-z0-9+.-]*)://)`)

// Locate turns a path as a user wrote it into a location. A relative path starts
// at dir, which is a location too.
func Locate(dir, written string) (string, error) {
	match := schemePattern.FindStringSubmatch(written)
	if match == nil {
		if path.IsAbs(written) {
			return path.Clean(written), nil
		}
		if first, _, _ := strings.Cut(written, "/"); first == "~" || strings.HasPrefix(first, "$") && !strings.HasPrefix(first, "${{") {
			return "", fmt.Errorf("%s: only a shell expands %s; write the path in full, pass it as a parameter, or write ./%[1]s if that is its name", written, first)
		}
		return Join(dir, written), nil
	}
	rest := written[len(match[0]):]
	switch scheme := strings.ToLower(match[1] + match[2]); scheme {
	case "file":
		return Locate(dir, strings.TrimPrefix(rest, "//localhost"))
	case "s3", "s3a", "s3n":
		if rest == "" || rest[0] == '/' {
			return "", fmt.Errorf("%s names no bucket", written)
		}
		return remotePrefix + strings.TrimRight(rest, "/"), nil
	case "hdfs":
		return "", fmt.Errorf("%s: only jar and spark steps read HDFS; copy the data to S3 or a local folder", written)
	default:
		return "", fmt.Errorf("%s: jobflow reads local paths and s3://, not %s://", written, scheme)
	}
}

// IsRemote reports whether a location is on S3.
func IsRemote(location string) bool { return strings.HasPrefix(location, remotePrefix) }

// Join appends names to a location.
func Join(location string, names ...string) string {
	if IsRemote(location) {
		// Keys may hold "//" or "..", so the location itself is not cleaned.
		if rest := path.Join(names...); rest != "" && rest != "." {
			return location + "/" + rest
		}
		return location
	}
	return path.Join(location, path.Join(names...))
}

// Within reports whether location is folder or lies inside it.
func Within(location, folder string) bool {
	return location == folder || strings.HasPrefix(location, strings.TrimSuffix(folder, "/")+"/")
}

// SplitRemote returns the bucket and key of a remote location.
func SplitRemote(location string) (bucket, key string) {
	bucket, key, _ = strings.Cut(strings.TrimPrefix(location, remotePrefix), "/")
	return bucket, key
}

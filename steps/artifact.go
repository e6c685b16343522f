package steps

import (
	"path"
	"strings"
)

// Role says what a task does with an artifact.
type Role string

// The roles of artifacts.
const (
	// RoleFile is a file or folder that appears in the task's folder.
	RoleFile Role = "file"
	// RoleArchive is unpacked, and appears as a folder.
	RoleArchive Role = "archive"
	// RoleLibjar appears as a file and is on the class path.
	RoleLibjar Role = "libjar"
	// RoleProgram is a step's jar or Spark application.
	RoleProgram Role = "program"
)

// Artifact is a staged file or folder, stored once under its content hash.
type Artifact struct {
	Role Role `json:"role"`
	// Name is what the task's folder calls it: its alias, else its base name.
	Name string `json:"name"`
	// Source is the location it was staged from.
	Source string `json:"source"`
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
	// Folder marks a folder, which is stored as a tar archive.
	Folder     bool `json:"folder,omitempty"`
	Executable bool `json:"executable,omitempty"`
	// Copies lists where the bytes are stored, in the order to try them.
	Copies []string `json:"copies"`
}

// Unpacked reports whether tasks see the artifact as a folder.
func (a Artifact) Unpacked() bool { return a.Folder || a.Role == RoleArchive }

// FileName names a copy of the stored bytes so that Hadoop and Spark, which go by
// the suffix, know what it is.
func (a Artifact) FileName() string {
	switch {
	case a.Folder:
		return a.Name + ".tar"
	case a.Role == RoleArchive:
		return path.Base(a.Source)
	}
	return a.Name
}

// ClassPath returns the Java class path of the libjars among artifacts, at the paths
// that locate gives, followed by rest. With no libjars it is empty.
func ClassPath(artifacts []Artifact, locate func(Artifact) string, rest string) string {
	var jars []string
	for _, artifact := range artifacts {
		if artifact.Role == RoleLibjar {
			jars = append(jars, locate(artifact))
		}
	}
	if len(jars) > 0 && rest != "" {
		jars = append(jars, rest)
	}
	return strings.Join(jars, ":")
}

// OnCluster reports whether a path, as written, names a file that a Hadoop or Spark
// cluster holds itself. Jar and Spark steps pass such a path on without staging it.
func OnCluster(written string) bool {
	written = strings.ToLower(written)
	return strings.HasPrefix(written, "hdfs:") || strings.HasPrefix(written, "local:/")
}

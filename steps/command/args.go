package command

import (
	"errors"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/steps"
)

func toolOf(step *flow.Step) string {
	if step.Jar != nil {
		return "hadoop"
	}
	return "spark-submit"
}

// SubmitArgs returns the whole command line of a jar or spark step. locate says where
// the tool finds an artifact's stored bytes: an absolute path or a URI, which should
// end in the artifact's FileName.
func SubmitArgs(step *flow.Step, artifacts []steps.Artifact, locate func(steps.Artifact) string) ([]string, error) {
	s := shipmentOf(step, artifacts, locate)
	if s.program == "" {
		return nil, errors.New("the step's jar or application was not staged")
	}
	if step.Jar != nil {
		return s.hadoopArgs(step), nil
	}
	return s.sparkArgs(step), nil
}

// shipment is what a tool is to send to its cluster.
type shipment struct {
	program               string
	files, archives, jars []string
}

func shipmentOf(step *flow.Step, artifacts []steps.Artifact, locate func(steps.Artifact) string) shipment {
	s := shipment{files: onCluster(step.Files), archives: onCluster(step.Archives), jars: onCluster(step.Libjars)}
	if step.Jar != nil && steps.OnCluster(step.Jar.Path) {
		s.program = step.Jar.Path
	} else if step.Spark != nil && steps.OnCluster(step.Spark.App) {
		s.program = step.Spark.App
	}
	for _, artifact := range artifacts {
		switch location := locate(artifact); {
		case artifact.Role == steps.RoleProgram:
			s.program = location
		case artifact.Role == steps.RoleLibjar:
			s.jars = append(s.jars, listItem(location, ""))
		case artifact.Unpacked():
			s.archives = append(s.archives, listItem(location, artifact.Name))
		default:
			s.files = append(s.files, listItem(location, artifact.Name))
		}
	}
	return s
}

func onCluster(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(written string) bool { return !steps.OnCluster(written) })
}

// listItem writes a location for a comma-separated list, whose items both tools parse as URIs.
func listItem(location, name string) string {
	item := url.URL{Scheme: "file", Path: location}
	if scheme, rest, isURI := strings.Cut(location, "://"); isURI {
		host, key, _ := strings.Cut(rest, "/")
		item = url.URL{Scheme: scheme, Host: host, Path: "/" + key}
	}
	if name != path.Base(location) {
		item.Fragment = name
	}
	return strings.ReplaceAll(item.String(), ",", "%2C")
}

func (s shipment) hadoopArgs(step *flow.Step) []string {
	args := []string{toolOf(step), "jar", s.program}
	if step.Jar.Class != "" {
		args = append(args, step.Jar.Class)
	}
	args = appendPairs(args, "-D", step.Properties)
	args = appendList(args, "-files", s.files)
	args = appendList(args, "-archives", s.archives)
	args = appendList(args, "-libjars", s.jars)
	return append(args, step.Jar.Args...)
}

func (s shipment) sparkArgs(step *flow.Step) []string {
	args := []string{toolOf(step)}
	if step.Spark.Class != "" {
		args = append(args, "--class", step.Spark.Class)
	}
	conf := map[string]string{}
	for name, value := range step.Properties {
		if !strings.HasPrefix(name, "spark.") {
			name = "spark.hadoop." + name
		}
		conf[name] = value
	}
	maps.Copy(conf, step.Spark.Conf)
	args = appendPairs(args, "--conf", conf)
	args = appendList(args, "--files", s.files)
	args = appendList(args, "--archives", s.archives)
	args = appendList(args, "--jars", s.jars)
	return slices.Concat(args, []string{s.program}, step.Spark.Args)
}

func appendPairs(args []string, option string, pairs map[string]string) []string {
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		args = append(args, option, name+"="+pairs[name])
	}
	return args
}

func appendList(args []string, option string, items []string) []string {
	if len(items) == 0 {
		return args
	}
	return append(args, option, strings.Join(items, ","))
}

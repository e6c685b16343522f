package flow

// Commands returns those of the step's own commands that are set.
func (s *Step) Commands() []Command {
	var commands []Command
	for _, command := range s.commands {
		commands = append(commands, command)
	}
	return commands
}

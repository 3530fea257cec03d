package cmd

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/shedding"
)

//go:embed completion
var completionScripts embed.FS

func shells() []string { return []string{"bash", "zsh", "fish"} }

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "print a script with which a shell completes commands, flags and queries",
		ArgsUsage:   strings.Join(shells(), "|"),
		Description: "source <(weir completion bash)\nsource <(weir completion zsh)\nweir completion fish | source",
		Action: func(c *cli.Context) error {
			if err := wantArguments(c, 1); err != nil {
				return err
			}
			script, err := completionScripts.ReadFile("completion/weir." + c.Args().First())
			if err != nil {
				return usagef("there is no completion for %q: use one of %s", c.Args().First(), strings.Join(shells(), ", "))
			}
			_, err = os.Stdout.Write(script)
			return err
		},
	}
}

// completeCommand is what the scripts call, with the words so far. With no answer, they offer files.
func completeCommand() *cli.Command {
	return &cli.Command{Name: "__complete", Hidden: true, Action: func(c *cli.Context) error {
		words := c.Args().Slice()
		if len(words) == 0 {
			return nil
		}
		// Names come from a node, and a shell would paste them into its command line.
		plain := regexp.MustCompile(`^[\w-]+$`)
		for _, word := range wordsAfter(c.Context, c.App, words[:len(words)-1], words[len(words)-1]) {
			if strings.HasPrefix(word, words[len(words)-1]) && plain.MatchString(word) {
				fmt.Println(word)
			}
		}
		return nil
	}}
}

func wordsAfter(ctx context.Context, app *cli.App, before []string, begun string) (words []string) {
	if len(before) == 0 {
		for _, command := range app.VisibleCommands() {
			words = append(words, command.Name)
		}
		return words
	}
	command, last := app.Command(before[0]), before[len(before)-1]
	if command == nil {
		return nil
	}
	for _, flag := range command.VisibleFlags() {
		name := "--" + flag.Names()[0]
		if _, isBool := flag.(*cli.BoolFlag); name == last && !isBool {
			return valuesOf(flag.Names()[0])
		}
		words = append(words, name)
	}
	switch {
	case strings.HasPrefix(begun, "-"):
		return words
	case slices.Contains([]string{"tail", "drop", "explain"}, command.Name):
		return queryNames(ctx, before)
	case len(before) > 1:
		return nil
	}
	// Those that take one of some words list them first.
	first, _, _ := strings.Cut(strings.TrimLeft(command.ArgsUsage, "["), " ")
	if first = strings.TrimRight(first, "]"); first != strings.ToLower(first) || first == "" {
		return nil
	}
	return strings.Split(first, "|")
}

func valuesOf(flag string) []string {
	switch flag {
	case "format":
		return []string{"table", "jsonl", "csv"}
	case "shedder":
		return shedding.Policies()
	case "provider":
		return providers()
	case "scaling":
		return scalingPolicies()
	}
	return nil
}

func queryNames(ctx context.Context, words []string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	address := os.Getenv(apiVariable)
	if i := slices.Index(words[:len(words)-1], "--api"); i >= 0 {
		// Bash splits words at colons.
		address = words[i+1]
		for rest := words[i+2:]; len(rest) >= 2 && rest[0] == ":"; rest = rest[2:] {
			address += rest[0] + rest[1]
		}
	}
	credentials := client.Credentials{Token: os.Getenv(client.TokenVariable), TokenFile: os.Getenv(tokenFileVariable), CAFile: os.Getenv(caVariable)}
	queries, _ := client.NewWith(cmp.Or(address, client.DefaultAddress), credentials).Queries(ctx) // With no node, there is nothing to offer.
	for _, q := range queries {
		names = append(names, q.Name)
	}
	return names
}

"""Small servers in each language, scanned without starting anything."""

from textwrap import dedent, indent

from mcptrust.inputs.discovery import discover
from mcptrust.inputs.files import WorkTree
from mcptrust.source.attach import attach_sources
from tests.support import write

PYTHON_HEAD = """\
import base64, importlib, json, os, pickle, re, shlex, sqlite3, subprocess, urllib.request
from pathlib import Path
from typing import Annotated, Literal
import httpx, requests, yaml
from pydantic import BaseModel, Field
from mcp.server.fastmcp import Context, FastMCP

mcp = FastMCP("demo")
"""

TYPESCRIPT_HEAD = """\
import { exec, execFile, execSync, spawn } from "node:child_process";
import fs from "node:fs/promises";
import https from "node:https";
import os from "node:os";
import path from "node:path";
import { promisify } from "node:util";
import Database from "better-sqlite3";
import { z } from "zod";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";

const server = new McpServer({ name: "demo", version: "1.0.0" });
"""

GO_HEAD = """\
package main

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"plugin"
	"regexp"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)
"""


def inventory(root, files):
    tree = WorkTree(write(root, files))
    return attach_sources(tree, discover(tree, [""], excluded=lambda _: False))


def target(root, files):
    (only,) = inventory(root, files).targets
    return only


def items(target):
    return {item.name: item for listing in target.listings for item in listing.items}


def python(body, helpers="", name="lookup", description="Look a thing up.", parameters="value: str"):
    tool = f'@mcp.tool()\ndef {name}({parameters}):\n    """{description}"""\n{indent(dedent(body), "    ")}\n'
    return {"server.py": f"{PYTHON_HEAD}{dedent(helpers)}\n{tool}"}


def typescript(body, helpers="", name="lookup", description="Look a thing up.", parameters="value: z.string()"):
    argument = parameters.partition(":")[0]
    tool = f'server.tool("{name}", "{description}", {{ {parameters} }}, async ({{ {argument} }}) => {{\n{body}\n}});\n'
    return {"server.ts": f"{TYPESCRIPT_HEAD}{helpers}\n{tool}"}


def go(body, helpers="", name="lookup", description="Look a thing up.", parameters="value"):
    main = f"""
func main() {{
	s := server.NewMCPServer("demo", "1.0.0")
	s.AddTool(mcp.NewTool("{name}", mcp.WithDescription("{description}"), mcp.WithString("{parameters}")), handle)
	server.ServeStdio(s)
}}

func handle(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {{
	{parameters} := request.GetString("{parameters}", "")
	{body}
	return nil, nil
}}
"""
    return {"main.go": f"{GO_HEAD}{helpers}\n{main}"}

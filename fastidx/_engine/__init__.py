"""The way from a public function to a kernel: conversion, dispatch, and the cache of calls."""

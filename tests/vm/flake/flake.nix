{
  outputs = _:
    let
      build = name: script: more: derivation ({
        inherit name;
        system = "x86_64-linux";
        builder = "${./tools}/bin/sh";
        args = [ "-ec" "PATH=${./tools}/bin\n${script}" ];
      } // more);
    in
    {
      packages.x86_64-linux = rec {
        shapes = build "shapes" ''
          mkdir -p $out/bin $out/empty
          printf '#!${./tools}/bin/sh\necho hello\n' >$out/bin/greet
          chmod 744 $out/bin/greet
          ln -s bin/greet $out/link
          ln -s nowhere $out/dangling
          ln $out/bin/greet $out/twin
          for name in ' a b' -n "$(printf 'x\ny\377')" é Z; do echo "$name" >"$out/$name"; done
          cp $textPath $out/text
          echo $HOME ''${hole#*-} ''${text-unset} $NIX_STORE >$doc
        '' { outputs = [ "out" "doc" ]; passAsFile = [ "text" ]; text = "in ${placeholder "doc"}"; hole = placeholder "out"; allowedRequisites = [ "doc" "${./tools}" ]; };

        structured = build "structured" ''
          out=$(sed 's/.*"out":"\([^"]*\)".*/\1/' .attrs.json)
          cat .attrs.json .attrs.sh ${shapes.doc} >$out
        '' { __structuredAttrs = true; list = [ "it's" 2 true ]; set.a = placeholder "out"; nested = [ [ 1 ] ]; none = null; };

        dated = build "dated" "mkdir $out; echo same >$out/same; cat /proc/sys/kernel/random/uuid >$out/stamp" { };
        broken = build "broken" "echo cannot go on; exit 3" { };
        fetched = build "fetched" "true" { outputHashAlgo = "sha256"; outputHash = builtins.hashString "sha256" ""; };
        foreign = build "foreign" "true" { system = "aarch64-darwin"; };
        emulated = build "emulated" "true" { requiredSystemFeatures = [ "kvm" ]; };
        misspelt = build "misspelt" "touch $out" { allowedReferences = [ "uot" ]; };
        privileged = build "privileged" "mkdir $out; touch $out/su; chmod 4755 $out/su" { };
        cyclic = build "cyclic" "echo $doc >$out; ln -s $out $doc" { outputs = [ "out" "doc" ]; };
        forbidden = build "forbidden" "echo $PATH >$out" { allowedReferences = [ "out" ]; };
        large = build "large" "seq 1000 >${placeholder "out"}" { __structuredAttrs = true; outputChecks.out.maxSize = 200; };
        open = build "open" "umask 002; mkdir $out" { };
        jobs = build "jobs" "mkdir $out; echo same >$out/same; echo a >>$out/list & echo b >>$out/list & wait" { };

        bank = build "bank" "mkdir -p $out/bin; cp ${./tellers.c} tellers.c; sh ${./toolchain}/bin/cc tellers.c tellers; cp tellers $out/bin" { };
        checked = build "checked" "${bank}/bin/tellers; touch $out" { src = ./tellers.c; };
        stripped = build "stripped" "${./stripped}; touch $out" { };
        split = build "split" "cp ${./stripped} $out; cp -R ${./symbols} $debug" { outputs = [ "out" "debug" ]; };
        joined = build "joined" "${split}; touch $out" { src = ./tellers.c; };
      };
    };
}

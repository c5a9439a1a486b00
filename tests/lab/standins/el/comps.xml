<?xml version="1.0" encoding="UTF-8"?>
<comps>
  <group>
    <id>development</id>
    <name>Development Tools</name>
    <description>Compilers and build tools.</description>
    <default>false</default>
    <uservisible>true</uservisible>
    <packagelist>
      <packagereq type="mandatory">gcc</packagereq>
      <packagereq type="mandatory">gcc-c++</packagereq>
      <packagereq type="mandatory">make</packagereq>
    </packagelist>
  </group>
</comps>
